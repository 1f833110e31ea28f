import json

import pytest

from overfly.errors import InputError
from overfly_tools.bench import ablation

TINY = ablation.Effort(missions=2, rounds=1, steps=10, seed=0)


def test_a_resumed_run_trains_only_what_is_missing_and_pairs_it_with_the_rest(tmp_path, monkeypatch):
    variants, path, progress = ablation.VARIANTS, tmp_path / "ablation.json", []
    monkeypatch.setattr(ablation, "VARIANTS", {"full": variants["full"]})
    first = ablation.bench_ablation(TINY, path, jobs=1)
    monkeypatch.setattr(ablation, "VARIANTS", {name: variants[name] for name in ("full", "untrained")})
    both = ablation.bench_ablation(
        TINY, path, resume=True, jobs=1, on_progress=lambda *at: progress.append(at)
    )

    assert progress == [(1, 1)]
    assert json.loads(path.read_text()) == both
    assert list(both["summary"]) == ["full", "no search", "untrained"]
    assert both["missions"]["full"] == first["missions"]["full"]
    full, untrained = both["summary"]["full"], both["summary"]["untrained"]
    assert full["trace_33"]["mean"] > full["trace_67"]["mean"] > full["trace_100"]["mean"]
    difference = untrained["trace_100"]["mean"] - full["trace_100"]["mean"]
    assert untrained["trace_minus_full"]["mean"] == pytest.approx(difference)
    assert f"{difference:.1f} ±" in ablation.table(both).splitlines()[4]

    with pytest.raises(InputError, match="--missions 2 --rounds 1 --steps 10 --seed 0"):
        ablation.bench_ablation(ablation.Effort(3, 1, 10, 0), path, resume=True)


@pytest.mark.parametrize("text", ["", "[]", '{"setup": {"seed": 0}, "missions": {}}'])
def test_resuming_from_another_kind_of_file_is_refused_and_leaves_it_alone(tmp_path, text):
    path = tmp_path / "other.json"
    path.write_text(text)
    with pytest.raises(InputError, match="holds no ablation"):
        ablation.bench_ablation(TINY, path, resume=True)
    assert path.read_text() == text
