"""What `callwarden check`, `callwarden eval` and `callwarden.testing` share. Private.

All three exercise an application's tools outside the application. `_sandbox` and `_faults` run the tools on a
throwaway ledger, with fake or failing services. The other modules read the files that people write about the tools.
"""
