# Samples for orders.py:
#   callwarden check examples/orders.py:runtime --samples examples/orders_samples.yaml --deps examples/orders.py:Shop --real
caller: {tenant: acme, user: camille, scopes: [refunds]}

tools:
  lookup_order:
    arguments: {order_id: ORD-1042}
    foreign: {order_id: ORD-2001}
  create_refund:
    arguments: {order_id: ORD-1042, amount_cents: 900}
    foreign: {order_id: ORD-2001}
    declined: {amount_cents: 10}
