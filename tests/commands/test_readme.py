import re

from tests.helpers import docs
from tests.helpers.commands import CHECKOUT, SMALL_DEMO, clbench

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


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_of_the_manual_leads_somewhere_and_the_readme_lists_every_page():
    pages = sorted(CHECKOUT.glob("docs/*.md"))
    for page in [*CHECKOUT.glob("*.md"), *pages]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, path, anchor)
    assert not [page.name for page in pages if f"(docs/{page.name})" not in docs.page(README)]
