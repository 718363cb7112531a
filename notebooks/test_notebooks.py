"""Executes the notebooks on the snapshot in SRE_SNAPSHOT, which a real run made."""

import io
import os
import shutil
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import duckdb

import incident
import learning
from record import Record, SnapshotError


class Notebooks(unittest.TestCase):
    def setUp(self):
        self.record = Record.from_environment()
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def count(self, rows):
        return self.record.query(f"SELECT count(*) FROM {rows}").item()

    def assert_draws(self, figure):
        figure.savefig(io.BytesIO())
        self.assertTrue(all(panel.has_data() for panel in figure.axes))

    def change_a_copy(self, sql):
        copy = self.folder / "changed copy.duckdb"
        shutil.copyfile(os.environ["SRE_SNAPSHOT"], copy)
        with duckdb.connect(copy) as database:
            database.execute(sql)
        self.enterContext(mock.patch.dict(os.environ, SRE_SNAPSHOT=str(copy)))

    def test_the_investigation_shows_the_latest_incident(self):
        _, cells = incident.app.run()
        latest = self.record.query("FROM incidents ORDER BY id DESC").row(0, named=True)
        self.assertEqual(cells["incident"]["id"], latest["id"])
        self.assertIn("detected", cells["timeline"]["stage"])
        self.assertEqual(cells["series"]["service"][0], latest["root_cause"])
        self.assertEqual(cells["phases"]["phase"][:2].to_list(), ["before", "during"])
        self.assertGreater(len(cells["routes"]), 0)
        self.assert_draws(cells["around"])

    def test_the_analysis_of_learning_accounts_for_every_incident(self):
        _, cells = learning.app.run()
        first_tries = "SELECT id FROM incident_records WHERE (record ->> 'retry_of') IS NULL"
        closed = self.count(f"incidents WHERE closed_at IS NOT NULL AND id IN ({first_tries})")
        self.assertEqual(cells["repeats"]["times"].sum(), closed)
        for verdict in ["true_positive", "false_positive"]:
            self.assertEqual(
                cells["by_k"][f"{verdict}s"].sum(), self.count(f"incidents WHERE verdict = '{verdict}'")
            )
        self.assertIn(cells["history"]["old_k"][0], cells["by_k"]["k"])
        for figure in ["recovery_figure", "k_figure", "remedy_figure"]:
            self.assert_draws(cells[figure])

    def test_a_snapshot_with_no_incident_says_so(self):
        self.change_a_copy("DELETE FROM incident_records; DELETE FROM k_history")
        for notebook in [incident, learning]:
            outputs, _ = notebook.app.run()
            self.assertIn(
                "This snapshot holds no", "".join(getattr(output, "text", "") for output in outputs)
            )

    def test_another_kind_of_file_is_refused_with_the_remedy(self):
        (self.folder / "notes.txt").write_text("not a database")
        (self.folder / "export.csv").write_text("time,service\n1,a\n")
        duckdb.connect(self.folder / "other.duckdb").close()
        for path in self.folder.iterdir():
            with self.subTest(path.name), self.assertRaisesRegex(SnapshotError, "sre-daemon snapshot FILE"):
                Record(path)
