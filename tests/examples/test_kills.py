"""The support example under real uvicorn with two workers, which are killed in mid-payment and in mid-notice."""

from dataclasses import replace

import pytest
from support.support_kills import problems, run_trial

pytestmark = pytest.mark.slow


def test_every_run_finishes_each_refund_is_paid_once_and_no_notice_is_lost(ledger, tmp_path):
    evidence = run_trial(ledger, tmp_path, refunds=12, kills=2, seed=1)
    assert problems(evidence) == [], (tmp_path / "uvicorn.log").read_text()
    assert len(evidence.kills) == 2 and len(evidence.runs) == 12

    # The same check must catch each fault when it is planted in this evidence.
    planted = {
        "the run is interrupted": {"runs": evidence.runs | {"user-0": "interrupted"}},
        "asked to pay": {"refunds": evidence.refunds + evidence.refunds[:1]},
        "the ledger says": {"operations": evidence.operations[1:]},
        "never got run.finished": {"team_chat": [text for text in evidence.team_chat if "finished" not in text]},
        "never told": {"told": evidence.told | {"user-0": []}},
    }
    for words, fault in planted.items():
        assert words in " ".join(problems(replace(evidence, **fault)))
