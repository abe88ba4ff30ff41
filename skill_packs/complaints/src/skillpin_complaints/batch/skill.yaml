name: batch
version: 1.0.0
description: Look up a production batch.
http: {service: mes, path: "/batches/{id}"}
inputs:
  id: Id
outputs:
  sku: Id
  finding: {type: string, description: What its inspection found.}
errors: {404: NO_SUCH_BATCH, 5xx: MES_UNAVAILABLE, connection: MES_UNAVAILABLE, timeout: MES_UNAVAILABLE}
