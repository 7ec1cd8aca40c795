absent: [rocking chair, pool table, bunk bed, washing machine, bathtub, suitcase, cactus, christmas tree, chandelier, fireplace,
  toilet, piano, bicycle, teddy bear, guitar, umbrella, pizza, traffic cone, dog, skateboard]
counts: {sofa: 1, foosball table: 1, backpack: 1, fruit basket: 2, coffee machine: 1, sink: 1, microwave: 1}
