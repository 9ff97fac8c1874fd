"""Pure translators for Chat Completions and Responses. Private."""
