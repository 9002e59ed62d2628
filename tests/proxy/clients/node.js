// Creates, reads and drops a stream table, in the database that the PG* variables name.
const { Client } = require("pg");

async function main() {
  const client = new Client();
  await client.connect();
  await client.query("CREATE STREAM TABLE s AS SELECT sum(n) FROM source");
  for (let n = 4; n <= 10; n++) {
    await client.query("INSERT INTO source VALUES ($1)", [n]);
    await client.query({ name: "refresh", text: "REFRESH STREAM TABLE s" });
  }
  for (const result of await client.query("TABLE s; SHOW STREAM TABLES")) {
    console.log(Object.values(result.rows[0])[0]);
  }
  await client.query("DROP STREAM TABLE s");
  await client.end();
}

main();
