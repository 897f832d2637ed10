"""The report, `report.html`."""
