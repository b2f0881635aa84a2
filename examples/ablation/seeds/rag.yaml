# Questions with retrieved sources. Every person, firm, place and fact here is invented.
seed: 1
per_seed: 2
vary: [question]
cases:
  - id: returns
    sources: |-
      [1] Larkfield Goods accepts returns for ${days} days.
      [2] Larkfield Goods ships orders by train.
    question: For how many days does Larkfield Goods accept returns?
    paraphrases: {question: ["How long do I have to return something to Larkfield Goods?"]}
    slots: {days: ["45", "60", "28"]}
    expected: {fact: "${days}", source: 1}
  - id: founder
    sources: |-
      [1] Tessel Works makes garden tools.
      [2] Tessel Works was founded by ${founder}.
    question: Who founded Tessel Works?
    paraphrases: {question: ["Who is the founder of Tessel Works?"]}
    slots: {founder: [Ida Norcott, Pavel Ashby, Runa Kell]}
    expected: {fact: "${founder}", source: 2}
  - id: closing-day
    sources: |-
      [1] The Orrin Museum shows old maps.
      [2] Tickets are sold at the main gate.
      [3] The Orrin Museum is closed every ${day}.
    question: On which day is the Orrin Museum closed?
    slots: {day: [Tuesday, Thursday, Wednesday]}
    expected: {fact: "${day}", source: 3}
  - id: battery
    sources: |-
      [1] The Voltik lamp runs for ${hours} hours on a charge.
      [2] The Voltik lamp comes with a wall hook.
    question: How many hours does the Voltik lamp run on a charge?
    slots: {hours: ["18", "36", "52"]}
    expected: {fact: "${hours}", source: 1}
  - id: head-office
    sources: |-
      [1] Brindle Bank has a mobile app.
      [2] The head office of Brindle Bank is in ${town}.
    question: Where is the head office of Brindle Bank?
    paraphrases: {question: ["In which town does Brindle Bank have its head office?"]}
    slots: {town: [Marlowick, Dunhollow, Eskerby]}
    expected: {fact: "${town}", source: 2}
  - id: bridge
    sources: |-
      [1] The Selby Reach bridge is painted green.
      [2] The Selby Reach bridge opened in ${year}.
      [3] Cyclists cross it for free.
    question: In which year did the Selby Reach bridge open?
    slots: {year: ["1964", "1987", "1931"]}
    expected: {fact: "${year}", source: 2}
  - id: material
    sources: |-
      [1] The Halden desk is made of ${wood}.
      [2] The Halden desk has two drawers.
      [3] Assembly takes about an hour.
    question: What is the Halden desk made of?
    paraphrases: {question: ["Which material is used for the Halden desk?"]}
    slots: {wood: [walnut, bamboo, maple]}
    expected: {fact: "${wood}", source: 1}
  - id: plan-price
    sources: |-
      [1] The Basic plan of Quillbox costs 11 dollars a month.
      [2] The Team plan of Quillbox costs ${price} dollars a month.
    question: How much does the Team plan cost?
    slots: {price: ["34", "49", "27"]}
    expected: {fact: "${price}", source: 2}
  - id: ferry
    sources: |-
      [1] The ferry to Ansey leaves from pier ${pier}.
      [2] The ferry to Corrow leaves from pier 40.
    question: Which pier does the ferry to Ansey leave from?
    slots: {pier: ["17", "23", "16"]}
    expected: {fact: "${pier}", source: 1}
  - id: approver
    sources: |-
      [1] Holiday requests go to Nora Blythe.
      [2] Laptops are replaced when they break.
      [3] Travel expenses are approved by ${manager}.
    question: Who approves travel expenses?
    paraphrases: {question: ["Who has to approve my travel expenses?"]}
    slots: {manager: [Owen Tarn, Lucia Fenn, Hugo Amsel]}
    expected: {fact: "${manager}", source: 3}
  - id: warning-light
    sources: |-
      [1] The Pello router has four ports.
      [2] The light on the Pello router turns ${light} during an update.
    question: What color is the light on the Pello router during an update?
    slots: {light: [purple, orange, yellow]}
    expected: {fact: "${light}", source: 2}
  - id: soup
    sources: |-
      [1] The soup at Cafe Wrenna is made from ${vegetable}.
      [2] Cafe Wrenna bakes its own bread.
    question: What is the soup at Cafe Wrenna made from?
    slots: {vegetable: [pumpkin, spinach, celery]}
    expected: {fact: "${vegetable}", source: 1}
  - id: luggage
    sources: |-
      [1] Aerolin flies to small islands.
      [2] Aerolin serves tea on board.
      [3] A checked bag on Aerolin may weigh ${weight} kilograms.
    question: How many kilograms may a checked bag weigh on Aerolin?
    slots: {weight: ["26", "19", "32"]}
    expected: {fact: "${weight}", source: 3}
  - id: festival
    sources: |-
      [1] The Fallowmere kite festival is held in ${month}.
      [2] The Fallowmere book fair is held in January.
    question: In which month is the Fallowmere kite festival?
    paraphrases: {question: ["When does Fallowmere hold its kite festival?"]}
    slots: {month: [September, April, October]}
    expected: {fact: "${month}", source: 1}
  - id: course
    sources: |-
      [1] Ostwick College has a large library.
      [2] At Ostwick College, Ren Halloway teaches ${subject}.
      [3] Lectures are recorded.
    question: Which subject does Ren Halloway teach?
    slots: {subject: [geology, chemistry, astronomy]}
    expected: {fact: "${subject}", source: 2}
