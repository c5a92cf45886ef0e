// The benchmark's peer: one CONSTRUCT into an N-Triples file. Usage: lde.js ENDPOINT FOLDER
import { Dataset, Distribution } from "@lde/dataset";
import { FileWriter, SparqlConstructReader } from "@lde/pipeline";

const [endpoint, outputDir] = process.argv.slice(2);
const distribution = Distribution.sparql(new URL(endpoint));
const dataset = new Dataset({ iri: new URL("http://localhost/dataset"), distributions: [distribution] });
const reader = new SparqlConstructReader({ query: "CONSTRUCT { ?s ?p ?o } WHERE { ?s ?p ?o }" });

const writer = await new FileWriter({ outputDir, format: "n-triples" }).openRun();
await writer.write(dataset, await reader.read(dataset, distribution));
await writer.flush(dataset);
