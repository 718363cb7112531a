import marimo

__generated_with = "0.26.1"
app = marimo.App(width="medium", app_title="Incident")

with app.setup:
    from datetime import timedelta

    import marimo as mo
    import polars as pl

    import plots
    from record import Record


@app.cell(hide_code=True)
def _():
    mo.md("""
    # Investigate an incident

    Choose an incident, and every cell below follows. Times are in UTC.
    """)


@app.cell
def _():
    record: Record = Record.from_environment()
    incidents: pl.DataFrame = record.query("""
        SELECT id, root_cause, symptom, state, opened_at, diagnosed_by, recover_seconds
        FROM incidents ORDER BY id DESC
    """)
    mo.stop(
        incidents.is_empty(), mo.md("This snapshot holds no incident. Take another after one has opened.")
    )
    chooser = mo.ui.table(incidents, selection="single", initial_selection=[0], page_size=5)
    chooser
    return chooser, record


@app.cell
def _(chooser, record: Record):
    mo.stop(len(chooser.value) == 0, mo.md("Tick an incident above."))
    incident = record.query(
        """
        SELECT *, coalesce(closed_at, greatest(opened_at, newest)) AS until,
            epoch(until) - epoch(opened_at) AS lasted
        FROM incidents, (SELECT max(time) AS newest FROM service_series) WHERE id = $id
        """,
        id=chooser.value["id"][0],
    ).row(0, named=True)
    return (incident,)


@app.cell(hide_code=True)
def _():
    mo.md("""
    ## What happened
    """)


@app.cell
def _(incident, record: Record):
    timeline: pl.DataFrame = record.query(
        """
        SELECT round(epoch(time) - epoch(opened_at), 1) AS second, stage, text
        FROM timeline JOIN incidents ON id = incident WHERE id = $id ORDER BY time
        """,
        id=incident["id"],
    )
    mo.ui.table(timeline, selection=None, wrapped_columns=["text"], page_size=20)


@app.cell
def _(incident, record: Record):
    record.query("SELECT * EXCLUDE (incident) FROM triggers WHERE incident = $id", id=incident["id"])


@app.cell(hide_code=True)
def _():
    mo.md("""
    ## Cause or sufferer

    A slow cause's own time rises. A sufferer's latency rises while its own time stays flat.
    The root cause is the solid first line.
    """)


@app.cell
def _(incident, record: Record):
    series: pl.DataFrame = record.query(
        """
        SELECT series.service, epoch(time) - epoch(opened_at) AS second, requests, errors,
            requests / seconds AS requests_per_second, errors / nullif(requests, 0) AS error_rate,
            mean_ms, p95_ms, own_ms
        FROM incident_series AS series JOIN incidents ON id = incident
        WHERE id = $id AND second BETWEEN -60 AND $lasted + 60
        ORDER BY series.service <> root_cause, series.service, time
        """,
        id=incident["id"],
        lasted=incident["lasted"],
    )
    mo.stop(series.is_empty(), mo.md("The snapshot has no series from the time of this incident."))
    around = plots.around_incident(series, incident["lasted"])
    around
    return (series,)


@app.cell(hide_code=True)
def _():
    mo.md("""
    ## Before, during and after

    The means are weighted by requests. The fault begins at its first sign, before the incident opens.
    """)


@app.cell
def _(incident, series: pl.DataFrame):
    def _mean(column: str) -> pl.Expr:
        weights = pl.col("requests").filter(pl.col(column).is_not_null())
        return ((pl.col(column) * pl.col("requests")).sum() / weights.sum()).fill_nan(None).round(2)

    _phase = (
        pl.when(pl.col("second") < -(incident["detect_seconds"] or 0))
        .then(pl.lit("before"))
        .when(pl.col("second") <= incident["lasted"])
        .then(pl.lit("during"))
        .otherwise(pl.lit("after"))
    )
    phases: pl.DataFrame = series.group_by("service", phase=_phase, maintain_order=True).agg(
        pl.col("requests", "errors").sum(), _mean("mean_ms"), _mean("own_ms")
    )
    phases


@app.cell(hide_code=True)
def _():
    mo.md("""
    ## The routes that suffered

    Each route's p95 during the incident, against the five minutes before it.
    """)


@app.cell
def _(incident, record: Record):
    routes: pl.DataFrame = record.query(
        """
        SELECT service, method, route, during.requests, during.errors,
            earlier.p95_ms AS p95_ms_before, during.p95_ms AS p95_ms_during
        FROM route_latency($began, $until) AS during
        LEFT JOIN route_latency($began - INTERVAL 5 MINUTE, $began) AS earlier USING (service, method, route)
        WHERE list_contains($affected, service)
        ORDER BY during.errors DESC, p95_ms_during DESC
        """,
        began=incident["opened_at"] - timedelta(seconds=incident["detect_seconds"] or 0),
        until=incident["until"],
        affected=incident["affected"],
    )
    routes


@app.cell(hide_code=True)
def _():
    mo.md("""
    ## What was tried, here and in similar cases
    """)


@app.cell
def _(incident, record: Record):
    actions: pl.DataFrame = record.query(
        """
        SELECT incident, time, action, service, outcome, detail FROM actions
        WHERE incident = $id OR list_contains($similar::BIGINT[], incident)
        ORDER BY incident DESC, time
        """,
        id=incident["id"],
        similar=incident["similar_cases"],
    )
    actions


@app.cell(hide_code=True)
def _():
    mo.md("""
    ## Postmortem
    """)


@app.cell
def _(incident):
    mo.plain_text(incident["postmortem"] or "It was still open when the snapshot was taken.")


if __name__ == "__main__":
    app.run()
