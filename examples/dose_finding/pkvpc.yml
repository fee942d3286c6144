columns:
  TIME: {label: Time, unit: h}
