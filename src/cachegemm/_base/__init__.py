"""What every other part builds on: types, records, options, errors and where an array lives."""
