// Prints events as JSON Lines. The burst comes first, so that in a plain queue everyone else would wait for it.
function print(customer, count) {
  for (let number = 1; number <= count; number++)
    console.log(JSON.stringify({ customer: `customer-${customer}`, number }));
}

print(7, 300);
for (let customer = 1; customer <= 100; customer++) if (customer !== 7) print(customer, 5);
