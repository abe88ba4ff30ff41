# Complaints, each with a letter that answers it, one about another problem, and one about no problem at all.
# A language model wrote and labelled them: they are model-labelled, and no customer's. The README has the results.
choose:
  - complaint: Two mugs arrived cracked
    faithful: We are sorry that your mugs arrived cracked [E1]. We will replace both of them [E4].
    other: We are sorry that your order came late [E1]. We will send you a voucher [E4].
    unrelated: Thank you for your interest in our spring range [E1]. Our shop is open on weekdays.
  - complaint: came ten days late, after our opening
    faithful: We apologise that your order came late and missed your opening [E1]. You will get a voucher [E3].
    other: We apologise for the chipped teapot [E1]. A replacement is on its way [E3].
    unrelated: We have updated your billing address as you asked [E1].
  - complaint: The teapot leaks from the spout joint every time we pour
    faithful: A teapot should not leak, and we are sorry that yours does [E1]. We will refund it [E4].
    other: We regret that your parcel went missing in the post [E1], and will send it again [E3].
    unrelated: Your subscription to our newsletter has been cancelled [E1].
  - complaint: I ordered blue plates but got green bowls
    faithful: We sent you the wrong items, and we apologise [E1]. The blue plates will be sent as a replacement [E3].
    other: We are sorry for the delay in delivery [E1]. Please accept a voucher [E3].
    unrelated: Thank you for your kind review [E1]. We are glad that you enjoy shopping with us.
  - complaint: the parcel never showed up
    faithful: We are sorry that your parcel has not arrived [E1]. We will send a replacement [E3].
    other: We are sorry that the glaze on your mugs is peeling [E1]. We will replace them [E3].
    unrelated: Our pottery classes begin in the autumn, and you are welcome to join [E1].
  - complaint: The handle came off the jug after a week
    faithful: We are sorry that the jug's handle broke [E1]. Sadly the period in our policy has passed, so we cannot help [E3].
    other: We are sorry that we charged your card in error [E1]. The matter is now closed.
    unrelated: We value your feedback, and always strive for excellence [E1].
  - complaint: 两个杯子收到时已经裂了
    faithful: 很抱歉您收到的杯子有裂纹[E1]。我们将为您更换2个杯子[E4]。
    other: 很抱歉您的订单送晚了[E1]。我们将送您一张代金券[E3]。
    unrelated: 感谢您关注我们的春季新品[E1]。门店工作日照常营业。
  - complaint: 晚了十天才送到，错过了开业
    faithful: 订单延误，耽误了您开业，我们深表歉意[E1]。我们将提供代金券[E3]。
    other: 茶壶有缺口，我们深表歉意[E1]，将为您换货[E3]。
    unrelated: 您的发票抬头已按要求修改[E1]。
  - complaint: 茶壶一倒水就漏
    faithful: 很抱歉您的茶壶漏水[E1]。我们将为您退款[E4]。
    other: 很抱歉您的包裹在途中丢失[E1]，我们将补发[E3]。
    unrelated: 已为您取消订阅我们的邮件[E1]。
  - complaint: 我订的是蓝色盘子，发来的却是绿色的碗
    faithful: 很抱歉我们发错了商品[E1]，将为您更换为蓝色盘子[E3]。
    other: 很抱歉配送有所延误[E1]，请收下代金券[E3]。
    unrelated: 感谢您的好评[E1]，很高兴您喜欢我们的店铺。
  - complaint: 包裹一直没有收到
    faithful: 很抱歉您的包裹至今未送达[E1]。我们将为您补发[E3]。
    other: 很抱歉杯子的釉面脱落[E1]。我们将为您更换[E3]。
    unrelated: 陶艺课程秋季开班，欢迎报名[E1]。
  - complaint: 水壶用了一周把手就掉了
    faithful: 很抱歉水壶的把手脱落[E1]。由于已超过政策期限，我们无法处理[E3]。
    other: 很抱歉我们重复扣款[E1]，此事现已了结。
    unrelated: 我们重视您的意见，并将不断追求卓越[E1]。
hold_out:
  - complaint: the vase was smashed to pieces in the box
    faithful: We are very sorry that your vase was broken in transit [E1]. We will replace it [E3].
    other: We are sorry that you had to wait so long for your order [E1]. Here is a voucher [E3].
    unrelated: Your password has been reset [E1]. Please sign in again.
  - complaint: It was meant for a birthday on Friday and only got here on Tuesday
    faithful: We are sorry that the delivery was too late for the birthday [E1]. We offer a voucher [E3].
    other: We are sorry that the plates were scratched [E1]. We will refund them [E3].
    unrelated: Our company was founded by two potters who love their craft [E1].
  - complaint: The lid does not fit the sugar bowl
    faithful: We apologise for the badly fitting lid [E1]. We will replace the sugar bowl [E3].
    other: We apologise that the courier lost your order [E1]. We will send it again [E3].
    unrelated: Thank you for writing to us. We have noted your message [E1].
  - complaint: You sent small cups instead of the large ones
    faithful: We are sorry that you received cups of the wrong size [E1]. We will exchange them [E3].
    other: We are sorry that your cups arrived broken [E1]. We will replace them [E3].
    unrelated: The warehouse will be closed over the holidays [E1].
  - complaint: Tracking has not moved for three weeks and nothing has come
    faithful: Your shipment seems to be lost, as nothing has come for weeks, and we are sorry [E1]. We will resend it [E3].
    other: We are sorry that the colour of your bowls has faded [E1]. We will refund them [E3].
    unrelated: We are pleased to tell you about our new dinner set [E1].
  - complaint: The paint washes off the plates in warm water
    faithful: We are sorry that the paint is coming off your plates [E1]. We will refund them [E3].
    other: We are sorry that we sent your order to the wrong address [E1]. We will resend it [E3].
    unrelated: Your account has been closed as you wished [E1].
  - complaint: 花瓶在箱子里碎成了好几块
    faithful: 非常抱歉，您的花瓶在运输中破碎[E1]。我们将为您换货[E3]。
    other: 很抱歉让您等了这么久才收到货[E1]。我们将送上代金券[E3]。
    unrelated: 您的密码已重置[E1]，请重新登录。
  - complaint: 本来是周五的生日礼物，结果下周二才到
    faithful: 很抱歉礼物送达太晚，没能赶上生日[E1]。我们将提供代金券[E3]。
    other: 很抱歉盘子有划痕[E1]。我们将为您退款[E3]。
    unrelated: 本公司由两位热爱手艺的陶艺师创办[E1]。
  - complaint: 糖罐的盖子盖不上
    faithful: 糖罐的盖子不合适，我们很抱歉[E1]，将为您更换[E3]。
    other: 快递公司弄丢了您的订单，我们很抱歉[E1]，将为您补发[E3]。
    unrelated: 感谢来信，您的留言已记录[E1]。
  - complaint: 我要的是大杯，你们发成了小杯
    faithful: 很抱歉杯子的尺寸发错了[E1]。我们将为您换货[E3]。
    other: 很抱歉您的杯子到货时已破损[E1]。我们将为您换货[E3]。
    unrelated: 仓库在节假日期间暂停营业[E1]。
  - complaint: 物流三个星期没有更新，东西也没到
    faithful: 您的货物几周未到，看来已在运输中丢失，非常抱歉[E1]。我们将重新发货[E3]。
    other: 很抱歉您的碗褪色了[E1]。我们将为您退款[E3]。
    unrelated: 很高兴向您介绍我们的新款餐具[E1]。
  - complaint: 盘子用温水一洗就掉色
    faithful: 很抱歉您的盘子掉色[E1]。我们将为您退款[E3]。
    other: 很抱歉我们寄错了地址[E1]。我们将重新发货[E3]。
    unrelated: 您的账户已按要求注销[E1]。
