"""The parts of the benchmark that need neither a GPU nor PyTorch."""

from dataclasses import replace

import pytest

from bench.__main__ import compare
from bench.case import Case, cases_of, read_cases
from bench.report.docs import generated_files
from bench.report.record import Comparison, Record
from bench.results import RECORDED, Result, merged, read_results, write_results

OURS = Result("topk", "topk f32 8x100 k=2", "xorlane", 100, gpu="H100")
PEER = replace(OURS, contender="CUB", microseconds=300)


def test_the_docs_show_the_recorded_results():
    for path, text in generated_files(read_results(RECORDED)).items():
        assert path.read_text(encoding="utf-8") == text, "run `python -m bench docs`"


def test_a_changed_time_changes_each_generated_file():
    slower = [replace(r, microseconds=2 * r.microseconds) if r.is_ours else r for r in read_results(RECORDED)]
    for path, text in generated_files(slower).items():
        assert path.read_text(encoding="utf-8") != text


@pytest.mark.parametrize("family", Record(read_results(RECORDED)).families)
def test_each_recorded_case_is_in_its_familys_file(family):
    recorded = set(Record(read_results(RECORDED)).times(family))
    assert recorded and recorded <= {case.name for case in cases_of(family)}


@pytest.mark.parametrize(
    ("before", "after", "is_named"),
    [
        (OURS, 102.9, False),
        (OURS, 103.1, True),
        (OURS, 50, False),
        (replace(OURS, microseconds=2), 2.15, False),
        (replace(OURS, microseconds=2), 2.25, True),
        (replace(OURS, contender="xorlane, any length"), 110, True),
        (replace(OURS, suite="calls"), 140, False),
        (replace(OURS, suite="calls"), 160, True),
        (PEER, 900, False),
    ],
)
def test_what_got_slower_beyond_noise_is_named(capsys, before, after, is_named):
    assert compare([before], [replace(before, microseconds=after)]) == int(is_named)
    assert (f"SLOWER {before.suite}: {before.case}" in capsys.readouterr().out) == is_named


def test_times_from_another_gpu_are_not_compared(capsys):
    assert compare([OURS], [replace(OURS, microseconds=500, gpu="A100")]) == 0
    assert capsys.readouterr().out.startswith("0 of xorlane's times")


def test_a_failure_is_named_and_fails_the_run(capsys):
    assert compare([OURS], [OURS, replace(PEER, error="wrong result")]) == 1
    assert "FAILED topk: topk f32 8x100 k=2: CUB: wrong result" in capsys.readouterr().out


def test_results_survive_their_file(tmp_path):
    results = [
        replace(OURS, contender="xorlane, dependent launch", dependent_launch=True),
        replace(PEER, version="1.2", another_run=True),
        replace(PEER, microseconds=0, error='a "quoted", error'),
    ]
    write_results(tmp_path / "results.csv", results)
    assert read_results(tmp_path / "results.csv") == results


def test_recording_keeps_other_cases_and_marks_a_peer_that_did_not_run():
    other, faster = replace(PEER, case="topk f32 1x100 k=2"), replace(OURS, microseconds=90)
    assert merged([OURS, PEER, other], [faster]) == [faster, replace(PEER, another_run=True), other]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"error": "wrong result"}, "failure"),
        ({"gpu": "A100"}, "A100 and H100"),
        ({"suite": "custom"}, "custom"),
    ],
)
def test_what_cannot_be_recorded(change, message):
    with pytest.raises(ValueError, match=message):
        merged([OURS], [replace(OURS, **change)])


def test_a_peer_with_dependent_launch_meets_ours_with_it():
    plain, dependent = replace(PEER, microseconds=12), replace(PEER, microseconds=10, dependent_launch=True)
    case = Comparison("case", floor=1, ours=10, ours_dependent=5, pytorch=99, peers=[plain, dependent])
    assert case.speed_up_over(dependent) == 2
    assert (case.fastest_peer, case.speed_up) == (plain, 1.2)


def test_a_case_that_only_pytorch_ran_does_not_inflate_the_speed_up():
    record = Record(read_results(RECORDED))
    assert "sample bf16 256x50257 top_p=0.9" in {each.case for each in record.comparisons("sampler")}
    assert all(len(each.peers) > 1 for each in record.contested("sampler"))
    assert record.contested("segments") == record.comparisons("segments")


def test_a_users_cases(tmp_path):
    file = tmp_path / "mine.csv"
    file.write_text("operation,dtype,shape,options\ntopk,bf16,4x9x2,k=3 axis=1 data=tied\nsum,f32,7\n")
    assert read_cases(file) == [
        Case("topk", "bf16", (4, 9, 2), {"k": 3, "axis": 1}, "tied"),
        Case("sum", "f32", (7,)),
    ]
    file.write_text("operation,dtype,shape,options\nsum,f64,7,\n")
    with pytest.raises(ValueError, match="`sum f64 7` is not a case"):
        read_cases(file)
    file.write_text("op,shape\n")
    with pytest.raises(ValueError, match="needs the columns"):
        read_cases(file)
