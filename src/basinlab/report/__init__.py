"""The terminal summary and the HTML report, made from what each measurement offers."""
