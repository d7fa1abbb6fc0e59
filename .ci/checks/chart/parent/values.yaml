infertap:
  mode: existing
