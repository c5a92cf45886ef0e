// Prints the numbers of a repository's issues. Usage: octokit-pages.js URL
import { Octokit } from "octokit";

const octokit = new Octokit({ baseUrl: process.argv[2], auth: "token" });
const issues = await octokit.paginate(octokit.rest.issues.listForRepo, { owner: "owner", repo: "name" });
console.log(JSON.stringify(issues.map((issue) => issue.number)));
