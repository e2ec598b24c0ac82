"""The live suites' options, and their table of worst differences."""

import pytest


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=0, help="which generated cases to run")
    parser.addoption("--cases", type=int, default=300, help="how many generated cases to run")


def pytest_generate_tests(metafunc):
    if "case_seed" in metafunc.fixturenames:
        first = metafunc.config.getoption("seed") * 100_000
        count = metafunc.config.getoption("cases")
        if count < 1:
            raise pytest.UsageError("--cases must be at least 1")
        metafunc.parametrize("case_seed", range(first, first + count))


@pytest.fixture
def note_differences(request):
    """A test's properties reach the summary from any worker."""

    def note(group, gaps):
        plain = {name: float(gap) for name, gap in gaps.items()}
        request.node.user_properties.append(("differences", (group, plain)))

    return note


def pytest_terminal_summary(terminalreporter):
    table, stats = {}, terminalreporter.stats
    for report in [*stats.get("passed", ()), *stats.get("failed", ())]:
        for _, (group, gaps) in report.user_properties:
            worst = table.setdefault(group, {"cases": 0})
            worst["cases"] += 1
            worst |= {name: max(gap, worst.get(name, 0)) for name, gap in gaps.items()}
    if table:
        names = ("B", "a", "beta", "predictions")
        terminalreporter.section("worst differences from R: max|ours - R| / max(1, max|R|)")
        terminalreporter.write_line(f"{'':22}{'cases':>6}" + "".join(f"{n:>13}" for n in names))
        for group, worst in table.items():
            cells = [f"{worst[name]:13.1e}" if name in worst else f"{'-':>13}" for name in names]
            terminalreporter.write_line(f"{group:22}{worst['cases']:6}" + "".join(cells))
