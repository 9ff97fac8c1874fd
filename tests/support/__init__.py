"""What several test files share: tools, banks, servers and ways to run the command line."""
