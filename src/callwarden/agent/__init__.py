"""The model loop. Private: import `Agent` from `callwarden`."""
