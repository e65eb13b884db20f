"""Training, checking, scoring and converting. The four commands are public; the modules are internal."""
