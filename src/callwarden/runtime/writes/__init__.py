"""How a write happens once.

The problem
-----------
A model asks for a refund of 90 EUR, with the reason "broken". The bank pays, but the model never learns of it: the
reply is lost, or the worker dies, or the user gives up waiting. The model is asked again, and now it writes "arrived
broken", or tries a store credit instead. No id and no argument connects that call to the first. Yet the very same
call is right if the model knows of the first refund, and the user wants the postage back as well.

The two cases differ only in what the model knew when it wrote the call. So that is what we record, and judge by.

Words
-----
    turn          one reply of the model, with its calls. A *run* is all the turns that answer one user message
    operation     one write as the ledger stores it, with a random id. An *attempt* is one try at it
    request       an operation that needs a person's approval, and has not started
    resource      the record that a tool says it changes, such as "order:17"
    key           the arguments that a tool says may be written once only, such as the order's id
    equal calls   calls of one user and one tool whose validated arguments are the same
    identity      what two calls share if they are one operation: the key or, without one, the run and the arguments
    setter        a tool with `dedupe=False`. Its calls have no identity, so that A, B, A ends at A
    unknown       it may or may not have happened. An operation that is or was unknown is or was *in doubt*
    replay        answering a call with the stored result of an earlier one
    recall        finding the operation that this very call got, when its turn is executed a second time
    rank, seq     an operation's place among those started on its resource, and among all that were created

The rule
--------
**A write starts only if its turn had seen how every related operation ended.**

Related to a call are all writes on its resource, whatever their tool; its user's equal calls; and, if its tool declares
neither key nor resource, all calls of that tool in its run or conversation. If such an operation

- is running, the call waits, and is then decided again;
- is unknown, we ask the service. If that settles nothing, the call is `HELD`;
- has succeeded, and the turn had not seen that, the call does not run. An equal call gets the stored result. Any other
  gets a `CONFLICT` that shows what was done.

The `CONFLICT` is itself a way of seeing. The next turn has read it, so if the model still makes the call, it is a
second wish, and it runs, unless its key is taken. A related retry therefore never pays, and this rule refuses a wanted
write once at worst.

A turn need not have seen every success that there ever was. It must have seen those of its own run or conversation,
and those of its user that were once in doubt and that nobody had been told of.

A user can also take a wish back: "sorry, 9 euros, not 90". A later call with the same key and other arguments therefore
replaces one that has not started, be it a request or a call that waits behind one. The order of the user's messages
says which is later, since an old run may be resumed after a newer one. The replaced call stays refused even if its
correction fails, since the user no longer wants it.

What a turn had seen
--------------------
A turn's knowledge is fixed when the model writes it, so it is stored when the turn first arrives. A turn that waits,
or pauses for an approval, or is delivered again a day later, is still judged by what it knew then. That is why a refund
that waited for approval does not pay after the store credit that replaced it.

When a turn finishes, the ledger stores a *report* of each success that its results showed. A later turn has seen

- the successes whose results are in its history, if it comes with one, and all that those results' turns had seen;
- otherwise, all that had been reported to its run or conversation when it arrived.

If an application's own loop sends a turn again with a history that shows less than the turn had seen, its run may have
started again from nothing. Its results then no longer stand for what it had seen.

A turn that is cancelled or killed reports nothing. The calls of one turn were written together, so they do not stop
each other.

One write, step by step
-----------------------
1. `_turn_log.py` reads what the turn had seen, and recalls the operations of a turn that was executed before.
2. `_claim.py` locks the call's resource, reads the related operations, and asks `_decision.py`. If the call may run,
   it commits the intent. This is the first commit.
3. `_attempt.py` runs the handler, with no transaction open, and commits the outcome. This is the second commit, and it
   carries the turn's reports if this was the turn's last call.

A worker that dies between the two commits leaves a running operation. Its lease runs out, it reads as unknown, and it
holds back related calls until the service or a person says what happened.

Reading order
-------------
These decide, and do no I/O:

    _decision.py    the rule, as one function from a call, what its turn had seen, and the ledger, to a verdict
    _verdicts.py    what that function can answer
    _identity.py    when two calls are one operation, and the names under which a turn is recalled
    _history.py     what a model's history shows that it has seen
    _results.py     what the model is told, and `_service_answer.py` what is stored of the service's word

These obey them:

    _turn_log.py    records a turn's arrival and its reports
    _admission.py   claims until the verdict is final, and does what each verdict asks for in between
    _rules.py       asks the tool's rule, approval condition and limits; `_edits.py` checks an approver's changes
    _claim.py       the one transaction that reads, decides and commits
    _execution.py   takes an admitted call through its attempts, and sends it again where that is safe
    _attempt.py     one attempt, under a lease
    _lease.py       that lease, and its renewal
    _reconcile.py   asks the service about an unknown operation
    _stored_call.py reads an operation's arguments again, also after a deploy has changed its tool

The agent, Temporal, the framework adapters and the MCP server decide nothing. They only say what was seen.
"""
