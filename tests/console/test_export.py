"""The audit export."""

import csv
import io
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest
from support.operations import HOSTILE

from callwarden.ledger.sql import _browsing


def rows(page, **dialect):
    assert page.content.startswith(b"\xef\xbb\xbf") and "attachment" in page.headers["content-disposition"]
    return list(csv.DictReader(io.StringIO(page.content.decode("utf-8-sig"), newline=""), **dialect))


def test_it_has_every_request_decision_and_attempt_of_the_tenant(shop, monkeypatch):
    monkeypatch.setattr(_browsing, "_BATCH", 2)
    edited, denied, _, unknown, paid = (
        shop.voucher(),
        shop.pending(),
        shop.pending(tenant="globex"),
        shop.unknown(),
        shop.refund(),
    )
    shop.runtime.approve_sync(edited, tenant="acme", by="ines", arguments={"cents": 10})
    shop.runtime.deny_sync(denied, tenant="acme", by="omar", reason='Déjà "remboursée",\nhier')
    shop.runtime.resolve_sync(unknown, tenant="acme", by="ines", happened=False, note="Called the bank")
    found = rows(shop.signed_in("auditor").get("/export.csv"))
    assert [(row["operation"], row["event"], row["by"], row["reason_or_note"] + row["changes"]) for row in found] == [
        (edited, "approval_requested", "", ""),
        (edited, "approved_with_changes", "ines", '{"cents": 10}'),
        (denied, "approval_requested", "", ""),
        (denied, "denied", "omar", 'Déjà "remboursée",\nhier'),
        (unknown, "attempt_unknown", "", ""),
        (unknown, "resolved_not_happened", "ines", "Called the bank"),
        (paid, "attempt_succeeded", "", ""),
    ]


@pytest.mark.parametrize("delimiter", ",;")
def test_stored_text_stays_text(small_shop, delimiter):
    for text in ("=1+1", "+1", "-1", "@A1", " =1", "\t=1", "\r=1", "a;=1+1;b", 'a;"=1"', "a\n=1", "＝1", HOSTILE):
        id = small_shop.pending(user=text, run_id=text, reason=text.replace("\ud800", ""))
        small_shop.runtime.deny_sync(id, tenant="acme", by=text, reason=text)
    text = small_shop.signed_in("ines").get("/export.csv").content.decode("utf-8-sig")
    cells = [cell for row in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter) for cell in row]
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@＝"))]
    assert "'=1+1" in text and "⟨U+202E⟩" in text and "\x00" not in text


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago"])
def test_its_days_and_times_are_in_the_zone_that_is_asked_for(shop, zone):
    at = shop.get(shop.pending()).created_at.astimezone(ZoneInfo(zone))
    ines, day = shop.signed_in("ines"), at.date()
    [row] = rows(ines.get("/export.csv", since=day, until=day, zone=zone))
    assert row["time"] == at.isoformat(timespec="seconds")
    assert not rows(ines.get("/export.csv", since=day + timedelta(1), until="", zone=zone))
    assert not rows(ines.get("/export.csv", until=day - timedelta(1), zone=zone))


def test_bad_days_or_zones_are_refused(small_shop):
    ines = small_shop.signed_in("ines")
    days = [{"since": "31/12/2026"}, {"until": "9999-12-31"}, {"since": "2026-02-02", "until": "2026-02-01"}]
    for query in (*days, {"zone": "Paris"}, {"zone": "../x"}, {"zone": "Europe"}, {"zone": "\x00"}):
        assert ines.get("/export.csv", **query).status_code == 400
