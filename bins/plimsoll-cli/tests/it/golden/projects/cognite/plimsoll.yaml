name: plant
workers: { routine: 1 }
cdf:
  url: ${CDF_URL}
  token: a-secret-token
  settings: settings.yaml
