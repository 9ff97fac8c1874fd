"""A support service that lets a model refund orders. docs/reference/fastapi.md shows how to try it.

Copy these, and read them in this order:

    tools.py     what the model may do: the rule, the limits, the approval and the receipts of a refund
    bank.py      the bank's client, and its webhook
    shop.py      the client of your own orders and accounts
    notices.py   what the team and the customer are told in the chat
    routes.py    the HTTP routes for runs and approvals
    login.py     the cookie login in front of the console
    app.py       puts them together, with the worker

Leave `standins/` and `__main__.py` behind. They play the bank, the shop, the chat and the model on loopback.
"""
