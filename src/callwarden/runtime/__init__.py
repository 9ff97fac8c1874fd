"""The pipeline that every call passes through. Private: import `Runtime` from `callwarden`."""
