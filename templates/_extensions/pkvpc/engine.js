// Quarto's engine for pkvpc's templates. It hands a template to the steps that `pkvpc report` takes
// before Quarto, and each document to the steps after it. See pkvpc/reporting/quarto_engine.py.

const NAME = "pkvpc";
const OUR_FORMATS = /\bpkvpc-(html|typst|docx|pptx)\b/;
const THIS_COPY = /^.*(?=_extensions[\\/]pkvpc[\\/])/;
const STARTED_IN = Deno.cwd();

let quarto;
const unfinished = new Map(); // by document and format, what pkvpc needs in order to finish it

// Python is given a request as JSON, and its messages go straight to the user.
async function pkvpc(request) {
  const python = Deno.env.get("QUARTO_PYTHON");
  const [program, ...args] = python ? [python, "-P", "-m", "pkvpc"] : ["pkvpc"];
  const env = { PKVPC_QUARTO: `${Deno.env.get("QUARTO_BIN_PATH")}/quarto`, ...Deno.env.toObject() };
  delete env.QUARTO_DOCUMENT_PATH; // which tells a cell that Jupyter runs it
  let child;
  try {
    const streams = { stdin: "piped", stdout: "piped", stderr: "inherit" };
    const place = { cwd: STARTED_IN, env, clearEnv: true };
    child = new Deno.Command(program, { args: [...args, "quarto-engine"], ...streams, ...place }).spawn();
  } catch {
    throw failure(`${program} cannot be started. Put pkvpc on the path, or set QUARTO_PYTHON to its Python.`);
  }
  const input = child.stdin.getWriter();
  await input.write(new TextEncoder().encode(JSON.stringify(request)));
  await input.close();
  const { success, stdout } = await child.output();
  if (!success) {
    throw failure("pkvpc could not make the report, for the reason above.");
  }
  return JSON.parse(new TextDecoder().decode(stdout));
}

function failure(message) {
  return Object.assign(new Error(message), { stack: "" });
}

// Quarto reads `-P run:001` as the number 1. Like `pkvpc report`, take a single value as typed.
function parameters(read = {}) {
  const values = { ...read };
  Deno.args.forEach((word, index) => {
    const [, name, text] = word.match(/^([^:=]+)[:=](.*)$/s) ?? [];
    if (["-P", "--execute-param"].includes(Deno.args[index - 1]) && name in values) {
      values[name] = typeof values[name] === "object" ? values[name] : text;
    }
  });
  return values;
}

function formatsOf(file) {
  return JSON.stringify(quarto.markdownRegex.partition(Deno.readTextFileSync(file)).yaml?.format ?? "");
}

// The extension that pkvpc assembled takes the place of this copy, which may be of an earlier
// release. Quarto has shared out these lists by now, so they are changed in place.
function useExtension({ pandoc, metadata }, answer) {
  const others = pandoc.filters.filter((filter) => !THIS_COPY.test(filter.path ?? filter));
  pandoc.filters.splice(0, Infinity, ...answer.filters, ...others);
  for (const paths of [pandoc.css, metadata["template-partials"]].filter(Array.isArray)) {
    const moved = paths.map((path) => path.replace(THIS_COPY, `${answer.metadata["pkvpc-staged"]}/`));
    paths.splice(0, Infinity, ...moved);
  }
}

function launch(project) {
  const key = (input, format) => `${quarto.path.absolute(input)} ${format.identifier["target-format"]}`;
  const inFolder = (folder, path) => (/^([a-z]:)?[\\/]/i.test(path) ? path : `${folder}/${path}`);
  return {
    name: NAME,
    canFreeze: false, // pkvpc has a cache of its own, which knows the run's files
    markdownForFile: async (file) => quarto.mappedString.fromFile(file),
    partitionedMarkdown: async (file) => quarto.markdownRegex.partition(Deno.readTextFileSync(file)),
    target: async (file, _quiet, markdown = quarto.mappedString.fromFile(file)) => (
      { source: file, input: file, markdown, metadata: quarto.markdownRegex.extractYaml(markdown.value) }
    ),

    async execute({ target, format, params }) {
      const answer = await pkvpc({
        step: "compose",
        template: quarto.path.absolute(target.source),
        format: format.identifier["target-format"],
        parameters: parameters(params),
        project: project.dir,
        output: project.getOutputDirectory(),
      });
      useExtension(format, answer);
      // A preview watches no included file, but those of this option, which only a notebook uses.
      format.execute["ipynb-filters"] = answer.sources;
      unfinished.set(key(target.source, format), answer.staged);
      const { markdown, metadata, pandoc } = answer;
      return { engine: NAME, markdown, metadata, pandoc, supporting: [], filters: [] };
    },

    async postRender(file) {
      const staged = unfinished.get(key(inFolder(project.dir, file.input), file.format));
      await pkvpc({ step: "finish", staged, document: inFolder(project.getOutputDirectory(), file.file) });
    },

    dependencies: async () => ({ includes: {} }),
    postprocess: async () => {},
  };
}

export default {
  name: NAME,
  init(api) {
    quarto = api;
  },
  defaultExt: ".qmd",
  defaultYaml: () => [`engine: ${NAME}`],
  defaultContent: () => [],
  validExtensions: () => [".qmd"],
  // A document in one of pkvpc's formats is a template, whatever engine it names.
  claimsFile: (file, ext) => ext === ".qmd" && OUR_FORMATS.test(formatsOf(file)),
  claimsLanguage: () => false,
  canFreeze: false,
  generatesFigures: false,
  launch,
};
