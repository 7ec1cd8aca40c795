absent: [office chair, bar stool, sofa, bed, piano, ceiling fan, television, refrigerator, fire hydrant, whiteboard,
  toilet, bicycle, laptop, potted plant, teddy bear, guitar, banana, backpack, basketball, microwave]
counts: {fireplace: 2, chandelier: 2, fire extinguisher: 2, radiator: 2, rug: 2, table: 2}
