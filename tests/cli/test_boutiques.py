import json
import shlex

import boutiques
import pytest

from rest2task_app.arguments import to_settings
from rest2task_app.cli.parser import build_parser, parse_arguments
from tests.support import rest2task


@pytest.fixture(scope="module")
def descriptor():
    return rest2task("--bids-exec-spec").out


def command_for(descriptor, **invocation):
    made = boutiques.execute("simulate", descriptor, "-i", json.dumps(invocation))
    return shlex.split(made.shell_command)


def test_boutiques_accepts_the_descriptor(descriptor):
    boutiques.validate(descriptor)  # raises
    with pytest.raises(boutiques.DescriptorValidationError):
        boutiques.validate(descriptor.replace('"Flag"', '"Switch"'))


def test_every_option_that_takes_part_in_a_run_is_described(descriptor):
    inputs = {entry["id"]: entry for entry in json.loads(descriptor)["inputs"]}
    assert set(inputs) == set(vars(build_parser().parse_args(["in", "out", "group"])))
    assert all(
        entry["description"] and "%(" not in entry["description"] for entry in inputs.values()
    )
    kinds = [inputs[name]["type"] for name in ("bids_dir", "output_dir", "folds", "t1w")]
    assert kinds == ["File", "String", "Number", "Flag"]


def test_a_platform_gets_the_settings_that_it_asked_for(descriptor):
    program, *words = command_for(
        descriptor,
        bids_dir="/my data",
        output_dir="/out",
        level="group",
        participant_label=["01", "02"],
        derivatives=["statmaps=/my maps"],
        folds=3,
        fd_threshold=0.25,
        curves=True,
    )
    typed = "'/my data' /out group --participant-label 01 02 -d 'statmaps=/my maps'"
    typed += " --folds 3 --fd-threshold 0.25 --curves"
    assert program == "rest2task"
    assert to_settings(**parse_arguments(words)) == to_settings(
        **parse_arguments(shlex.split(typed))
    )


@pytest.mark.parametrize("wrong", [{"folds": 1}, {"folds": 2.5}, {"method": ["best"]}])
def test_a_platform_refuses_what_the_parser_would(descriptor, wrong):
    with pytest.raises(boutiques.InvocationValidationError):
        command_for(descriptor, bids_dir="/in", output_dir="/out", level="group", **wrong)
