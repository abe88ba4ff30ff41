name: verify
version: 1.0.0
description: Check that the numbers and quotes on event cards really occur in the email.
python: verify.py:verify
effects: none
inputs:
  text: string
  cards: Card[]
outputs:
  ok: boolean
  message: string
examples:
  - name: a part of a number is not the number
    with:
      text: Order A-1042 came late.
      cards: [{problem: late, order: A-104, batch: null, quote: came late}]
    outputs: {ok: false, message: 'The email has no order number "A-104". Copy it exactly, or give null.'}
