import re

from tests.helpers import docs
from tests.helpers.commands import SMALL_DEMO, clbench

README = "../README.md"


def test_the_readme_leads_to_a_row_in_a_tuned_latex_table():
    docs.write_files(README)
    tune, tables = (
        command.replace("--benchmark banking77", f"{SMALL_DEMO} --orders 1").replace(
            "--trials 12", "--trials 2"
        )
        for command in docs.commands(README)
        if not command.startswith("make ")
    )
    clbench(tune)
    latex = clbench(f"{tables} --seeds 0").stdout
    assert "each method is tuned with 6 validation runs" in latex
    assert re.search(r"^rehearsal.* & .*\d+\.\d\d.*\\\\$", latex, re.MULTILINE)
