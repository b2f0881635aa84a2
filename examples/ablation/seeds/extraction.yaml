# Orders sent to a shop. Every person and firm here is invented.
seed: 1
per_seed: 2
slots:
  quantity: [4, 2, 3, 5, 6, 7, 8, 9, 12, 15, 20, 24, 30]
distractors:
  - Your new website looks great.
  - Sorry for the late message.
  - It has been raining here all week.
cases:
  - id: plain
    message: Hello, this is ${name}. Please send me ${quantity} ${item}.
    paraphrases: {message: ["Could you send ${quantity} ${item}? My name is ${name}."]}
    slots: {name: [Mara Quill, Tobin Ashe], item: [candles, mugs]}
    expected: &order {name: "${name}", item: "${item}", quantity: "${quantity}"}
    tags: [direct]
  - id: signed
    message: I would like to order ${quantity} ${item}. Regards, ${name}
    slots: {name: [Ivo Brandle, Nessa Thorne], item: [notebooks, folders], quantity: [12, 25, 40]}
    expected: *order
    tags: [direct]
  - id: third-person
    message: ${name} phoned this morning and asked for ${quantity} ${item}.
    paraphrases: {message: ["We had a call from ${name}, who wants ${quantity} ${item}."]}
    slots: {name: [Orla Fenwick, Dario Moss], item: [towels, blankets], quantity: [6, 9, 14]}
    expected: *order
    tags: [direct]
  - id: form
    message: "Customer: ${name} / Product: ${item} / Units: ${quantity}"
    slots: {name: [Petra Lowell, Anil Corvin], item: [lamps, chairs], quantity: [3, 8, 11]}
    expected: *order
    tags: [direct]
  - id: chat
    message: hey its ${name}, need ${quantity} ${item} asap thanks
    slots: {name: [Juno Park, Remy Salter], item: [batteries, cables], quantity: [20, 10, 16]}
    expected: *order
    tags: [direct]
  - id: question
    message: Do you still sell ${item}? If so, put ${quantity} aside for ${name}.
    slots: {name: [Hale Winslow, Sumi Arden], item: [kettles, teapots], quantity: [2, 5, 7]}
    expected: *order
    tags: [direct]
  - id: firm
    message: ${name} here, from Larkfield Bakery. We need ${quantity} ${item} for the kitchen.
    slots: {name: [Edda Marsh, Colm Verity], item: [aprons, trays], quantity: [15, 18, 22]}
    expected: *order
    tags: [other-name]
  - id: greeting
    message: Dear Felix, please book ${quantity} ${item} for me. Best wishes, ${name}
    slots: {name: [Lena Okoro, Bram Tully], item: [pillows, baskets]}
    expected: *order
    tags: [other-name]
  - id: referral
    message: My friend Greta recommended your shop. I am ${name} and I want ${quantity} ${item}.
    slots: {name: [Yusuf Crane, Tilda Roe], item: [plates, bowls], quantity: [8, 6, 12]}
    expected: *order
    tags: [other-name]
  - id: address
    message: Please deliver ${quantity} ${item} to ${name} at 71 Heron Lane.
    slots: {name: [Nico Hartwell, Asha Dunmore], item: [stools, mirrors], quantity: [5, 3, 9]}
    expected: *order
    tags: [other-number]
  - id: price
    message: I saw ${item} at 19 dollars each and will take ${quantity}. The name is ${name}.
    slots: {name: [Wren Calloway, Omar Linde], item: [umbrellas, helmets], quantity: [7, 2, 4]}
    expected: *order
    tags: [other-number]
  - id: correction
    message: This is ${name}. I asked for 10 ${item}, but please make that ${quantity}.
    slots: {name: [Ines Tarrow, Kofi Belden], item: [brushes, buckets], quantity: [14, 16, 25]}
    expected: *order
    tags: [other-number]
  - id: in-words
    message: Good morning, ${name} speaking. I would like ${amount.word} ${item}, please.
    slots:
      name: [Rosa Kimber, Emil Stroud]
      item: [vases, clocks]
      amount: [{word: three, number: 3}, {word: five, number: 5}, {word: eight, number: 8}]
    expected: {name: "${name}", item: "${item}", quantity: "${amount.number}"}
    tags: [other-number]
  - id: instead
    message: I do not need the ladders after all. Send ${quantity} ${item} instead. Thanks, ${name}
    slots: {name: [Theo Garland, Mei Ostrow], item: [hammers, shovels], quantity: [9, 4, 6]}
    expected: *order
    tags: [other-item]
  - id: repeat-order
    message: The scarves arrived safely, thank you. Next I want ${quantity} ${item}. From ${name}
    slots: {name: [Vera Aldous, Sami Redfern], item: [jackets, sweaters], quantity: [2, 3, 5]}
    expected: *order
    tags: [other-item]
