from muster_bench.report import Figure, ratios, ratios_between, render


def test_the_median_is_held_to_the_target():
    assert Figure("rate", [0.5, 0.85, 0.9], at_least=0.85).verdict == "at least 0.85: met"
    assert Figure("rate", [0.5, 0.84, 2.0], at_least=0.85).verdict == "at least 0.85: MISSED"
    assert Figure("failures", [1], at_most=0).verdict == "at most 0: MISSED"
    assert Figure("no target", [1]).verdict == ""


def test_each_run_is_compared_with_its_own_baseline():
    assert ratios([90, 300], [100, 200]) == [0.9, 1.5]


def test_a_steady_drift_leaves_a_ratio_between_two_baselines_alone():
    assert ratios_between([300, 500], [100, 200, 300]) == [2, 2]


def test_the_table_shows_every_run():
    figures = [Figure("rate", [9000, 12345.6, 13000], "/s", 10_000), Figure("writes", [1.034])]
    assert render("burst", figures).splitlines() == [
        "== burst",
        "figure  median     target                runs",
        "rate    12,346 /s  at least 10,000: met  9,000, 12,346, 13,000",
        "writes  1.03",
    ]
