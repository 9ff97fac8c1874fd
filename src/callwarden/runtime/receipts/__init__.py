"""Receipts: what a customer is told about a write, made from the ledger and never from the model's prose.

A receipt has up to four parts, as in "Refund on order O-1: done. Reference: RF-2207."

    the action      from the tool's `receipt` option, or else just "The operation"
    the state       from the ledger, in the words of `words.toml`
    the reason      for a failure whose code has words; an error's own message was written for the model
    the reference   the service's id for the write, if the result has one

    _receipt.py    the public `Receipt`, and the pure function that words one
    _words.py      reads `words.toml`, and adds the application's own words
    _values.py     fills in a template: money, dates, and the model's text made safe to show
    _reference.py  finds the service's reference in a result
    _writer.py     the I/O: reads the operations, and calls a tool's `receipt` callback
"""
