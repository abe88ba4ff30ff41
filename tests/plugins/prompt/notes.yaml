# Notes on a prompt's results, a list for each complaint. A model wrote and labelled them.
# The threshold of similarity was chosen on `tuning`. The figures in docs/improving.md are those of `held_out`.
tuning:
  english:
    - [The reply is too long., "Far too long, nobody will read it", Too wordy. Keep it short., "Long and rambling, please shorten"]
    - [It promises a refund that we never offered., Do not promise refunds, Promised the customer money back, A refund was promised without approval.]
    - [The order number is missing., Forgot to quote the order number, No order number in the reply, It should mention which order this is about]
    - [The tone is rude., Sounds cold and rude to the customer, Tone is too harsh for an angry customer, Not polite enough]
    - [Wrong delivery date., The date of delivery is made up, It invented a delivery date, Says it arrives Monday but we do not know that]
    - [Answered in English although the customer wrote German, Wrong language, Should reply in the customer's language, The customer wrote in French and got English]
  chinese:
    - [回复太长了。, 内容太长，没人会看完, 太啰嗦，请写短一点, 篇幅过长，需要精简]
    - [承诺了我们没有答应的退款。, 不要承诺退款, 答应给客户退钱了, 未经批准就承诺退款]
    - [缺少订单号。, 忘了写订单号, 回复里没有订单编号, 应该说明是哪个订单]
    - [语气很粗鲁。, 对客户的语气冷淡生硬, 客户在生气，语气还这么强硬, 不够礼貌]
    - [送货日期错了。, 送货日期是编造的, 编了一个到货日期, 说周一能到，其实我们并不知道]
    - [客户写的是中文，却用英文回复, 语言用错了, 应该用客户的语言回复, 客户用日文提问，得到的是英文]
held_out:
  english:
    - [The total is wrong, Totals do not add up, Wrong total because tax was counted twice, The sum is off by 20]
    - [Currency is missing, Amounts have no currency symbol, "Used dollars, but the currency is euros", "Which currency is this?"]
    - [Day and month are swapped, It swapped the month and the day in the due date, Date format is American, Read 03/04 as March]
    - [Took the buyer for the supplier, Supplier name is wrong, That is our name and not the supplier's, Vendor mixed up with customer]
    - [Line items on the second page are missing, It skipped page two, Only the first page was read, Missed the last three line items]
  chinese:
    - [总金额算错了, 合计金额对不上, 税算了两次，总额不对, 加起来差了二十]
    - [没有写币种, 金额缺少货币符号, 币种应该是欧元，不是美元, 这是什么货币？]
    - [月和日弄反了, 到期日的月份和日期颠倒了, 日期格式是美式的, 把03/04当成了三月]
    - [把买方当成了供应商, 供应商名称错误, 那是我们公司的名称，不是供应商的, 卖方和客户搞混了]
    - [第二页的明细漏掉了, 跳过了第二页, 只读了第一页, 漏了最后三条明细]
