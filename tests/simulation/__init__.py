"""A simulation of users, models, workers and a bank around the real runtime, judged by what the users wanted.

One seed gives one schedule. It draws the tools' declarations, the users, their wishes and every fault. Faults stop at
some point, and the users and the staff then finish what is left. docs/reference/verification.md says what is assumed.

    wishes.py     what a user can want, and the messages that ask for it
    users.py      what a user does next
    model.py      a scripted model, which acts only on what it is shown
    loops.py      the application: the agent's loop, or one of its own
    workers.py    processes that stall and die, and their unreliable way to the ledger
    background.py the passes of `callwarden.Worker`
    shop.py       the tools, before and after a deploy
    bank.py       the service, whose book is the truth
    webhooks.py   how a slow bank ends a payment, and says so
    staff.py      approvers and operators
    world.py      one schedule, from its seed to its end
    checks.py     what must hold after it
    tally.py      many schedules, and their counts
    clock.py      an event loop with a virtual clock
    internals.py  every private name of callwarden that is used, and the planted bugs
"""
