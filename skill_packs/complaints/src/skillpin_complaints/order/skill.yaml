name: order
version: 1.0.0
description: Look up an order.
http: {service: orders, path: "/orders/{id}"}
inputs:
  id: Id
outputs:
  order: Order
result:
  order: ${{ response }}
errors: {404: NO_SUCH_ORDER, 5xx: ORDERS_UNAVAILABLE, connection: ORDERS_UNAVAILABLE, timeout: ORDERS_UNAVAILABLE}
