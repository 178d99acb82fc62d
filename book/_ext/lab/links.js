// JupyterLite looks for a link's heading before the notebook is drawn, and so stays at the top.
(async () => {
  const until = async (done) => {
    while (!done()) await new Promise((resume) => setTimeout(resume, 100));
  };
  const anchor = (cell) => cell.model.sharedModel.source.match(/^#+ (.*)/)?.[1].replaceAll(" ", "-");

  await until(() => window.jupyterapp);
  const { commands, shell } = window.jupyterapp;
  commands.commandExecuted.connect(async (_, { id, args, result }) => {
    if (id !== "rendermime:handle-local-link" || !args.id || !args.path.endsWith(".ipynb")) return;
    await result;
    const panel = shell.currentWidget;
    await panel.revealed;
    const cell = panel.content.widgets.find((each) => `#${anchor(each)}` === decodeURI(args.id));
    await until(() => !cell || cell.isDisposed || cell.node.querySelector("h1, h2, h3, h4"));
    cell?.node.scrollIntoView();
  });
})();
