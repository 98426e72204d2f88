"""One shop's traffic gives the same dataset in each vendor's form."""

from dataclasses import replace

import pytest

from logs import shop
from support import prepare_in_process, stored

FORMS = [
    shop.ga4_json,
    shop.ga4_shards,
    shop.ga4_parquet,
    shop.ga4_csv,
    shop.segment,
    shop.amplitude,
    shop.amplitude_csv,
    shop.mixpanel,
    shop.snowplow_tsv,
    shop.snowplow_parquet,
    shop.adobe,
    shop.matomo,
    shop.warehouse,
    shop.personalize,
]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_dataset_of_the_clean_log(form, tmp_path, monkeypatch):
    monkeypatch.setattr("nextclick.logs.formats.tables.PIECE_ROWS", 500)
    events = shop.traffic(seed=FORMS.index(form))
    if form is shop.personalize:
        events = [replace(event, user=event.visitor) for event in events]
    clean = prepare_in_process(shop.clean_log(events, tmp_path), tmp_path / "clean", clean=False)
    export = prepare_in_process(form(events, tmp_path), tmp_path / "export")
    for period in "train", "validation", "test":
        assert sorted(stored(export, period)) == sorted(stored(clean, period))
    assert export.manifest.fingerprint == clean.manifest.fingerprint  # users, times, kinds and values too


def test_without_cleaning_the_noise_shows(tmp_path):
    events = shop.traffic(0)
    clean = prepare_in_process(shop.clean_log(events, tmp_path), tmp_path / "clean", clean=False)
    export = prepare_in_process(shop.ga4_json(events, tmp_path), tmp_path / "export", clean=False)
    assert export.manifest.periods["train"].examples > 1.5 * clean.manifest.periods["train"].examples
