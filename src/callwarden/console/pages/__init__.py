"""One function for each route. Each takes a `Visit`, and reads only what belongs to the reviewer's tenant."""
