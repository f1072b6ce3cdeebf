from pinmatrix.formats.reports import ReportResult
from pinmatrix.report import text
from pinmatrix.report.document import Headline, Section
from pinmatrix.report.pages import parity_page, run_page, upgrade_page


def page(report: ReportResult) -> Section:
    """Each part has its own headline, so several need one for the whole."""
    parts = []
    failures: list[str] = []
    if report.run:
        parts.append(run_page.page(report.run))
        failures += [finding.kind for finding in report.run.findings if finding.exit_code]
    for upgrade in report.upgrades:
        parts.append(upgrade_page.page(upgrade)._replace(title="Upgrade"))
    parts += map(parity_page.page, report.parities)
    if len(parts) == 1:
        return parts[0]
    failures += ["upgrade" for each in report.upgrades if each.exit_code]
    failures += ["parity" for each in report.parities if each.exit_code]
    outcome = text.ending(report.exit_code, failures, "" if report.exit_code else " in what ran")
    return Section("", parts, Headline(f"All together: {outcome}", report.exit_code))
