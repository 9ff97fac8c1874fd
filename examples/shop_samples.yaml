# Samples for the demo's shop:
#   callwarden check callwarden.demo:runtime --samples examples/shop_samples.yaml --deps callwarden.demo:Shop --real
caller: {tenant: acme, user: camille, scopes: [refunds]}

tools:
  lookup_order:
    arguments: [{order_id: ORD-1042}, {order_id: ORD-1043}]
    foreign: {order_id: ORD-2001}
    declined: {order_id: ORD-9999}
  create_refund:
    arguments:
      - {order_id: ORD-1045, amount_cents: 1200, reason: Arrived broken}
      - {order_id: ORD-1043, amount_cents: 4990}
    foreign: {order_id: ORD-2001}
    declined: {order_id: ORD-1044}
