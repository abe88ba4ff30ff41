name: shipment
version: 1.0.0
description: Look up when an order was promised and delivered.
http: {service: orders, path: "/orders/{id}/shipment"}
inputs:
  id: Id
outputs:
  shipment: Shipment
result:
  shipment: ${{ response }}
errors: {404: NO_SUCH_ORDER, 5xx: ORDERS_UNAVAILABLE, connection: ORDERS_UNAVAILABLE, timeout: ORDERS_UNAVAILABLE}
