import pytest

from rest2task_app.cli import demo
from tests.support import maps_of, table


@pytest.mark.slow
def test_the_demo_trains_evaluates_and_predicts_a_new_person(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(demo, "TRAINING_SUBJECTS", 10)
    assert demo.main([str(tmp_path)]) == 0
    results, printed = tmp_path / "results", capsys.readouterr().out
    assert table(results, "overall")["individual_r"][0] > 0.25
    assert len(maps_of(results, "new")) == 2 * 3  # in the template, and on the T1w image
    assert {"measured", "ensemble", "connectivity", "motion"} == {*table(results, "traits")["maps"]}
    assert {"iva", "tiva"} == {*table(results, "fusion")["fusion"]}
    for section in ("comparison", "traits", "fusion"):
        assert f'<section id="{section}">' in (results / "group.html").read_text()
    for name in ("group.html", "sub-new.html"):
        assert str(results / name) in printed
        assert "simulated" in (results / name).read_text()
    networks = tmp_path / "networks/sub-new.html"
    assert str(networks) in printed
    assert "Laterality of language: left" in networks.read_text()
    for page in (networks.read_text(), (results / "sub-new.html").read_text()):
        for section in ("clusters-1", "compared-1", "registration-1"):
            assert f'id="{section}"' in page
        assert "own T1w image" in page and "The lesion is outlined" in page


def test_the_demo_leaves_other_data_alone(tmp_path, capsys):
    (tmp_path / "study").mkdir()
    assert demo.main([str(tmp_path)]) == 2
    assert "not the demo's" in capsys.readouterr().err
    assert not any((tmp_path / "study").iterdir())
