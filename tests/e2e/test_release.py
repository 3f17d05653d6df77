"""Files that describe one thing twice agree. container/check.sh tests the installation itself."""

import re
from pathlib import Path

from rest2task_app import __version__

ROOT = Path(__file__).parents[2]
DOCKER = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
SINGULARITY = (ROOT / "singularity.def").read_text()


def instruction(name):
    return " ".join(re.findall(rf"^{name} (.*)", DOCKER, re.MULTILINE)).split()


def section(name):
    return re.search(rf"^%{name}\n((?: .*\n)+)", SINGULARITY, re.MULTILINE)[1].split()


def test_docker_and_singularity_build_the_same_image():
    assert f"From: {instruction('FROM')[0]}\n" in SINGULARITY
    assert instruction("ARG") == section("arguments") == ["CUDA=12.6", "TEMPLATES=yes"]
    assert instruction("ENV") == section("environment")[1::2]
    assert " ".join(instruction("RUN")) == re.sub(r"{{ (\w+) }}", r"$\1", " ".join(section("post")))
    copied = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert section("files") == [word for name in copied for word in (name, f"/opt/source/{name}")]


def test_the_citation_and_the_changelog_are_of_this_version():
    assert f"\nversion: {__version__}\n" in (ROOT / "CITATION.cff").read_text()
    assert re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.M)[1] == __version__


def test_no_page_says_to_install_by_name():
    """The name on PyPI may be somebody else's."""
    by_name = re.compile(r"(install|add)( +-\S+)* +['\"]?rest2task(?![\w/-]| @|\.\w)")
    assert by_name.search("pip install -U 'rest2task[dev]'")
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        assert not by_name.search(page.read_text()), page
