// Prints 10,000 contacts as CSV: node make-contacts.mjs > contacts.csv
console.log("email,name");
for (let number = 1; number <= 10_000; number++) {
  console.log(`person-${number}@example.com,"Müller, No. ${number}"`);
}
