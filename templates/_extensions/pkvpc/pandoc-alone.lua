-- Makes a page for a quick look with Pandoc alone, in a fifth of the time that Quarto takes.
-- It does the little that such a page needs of Quarto: to number figures and tables, to resolve the
-- references to them, and to run pkvpc's filters.
local folder = pandoc.path.directory(PANDOC_SCRIPT_FILE)
local headers = pandoc.List({})
package.path = pandoc.path.join({ folder, "?.lua;" }) .. package.path
quarto = {
  doc = {
    is_format = function(name) return name == "html" end,
    include_text = function(_, text) headers:insert(pandoc.RawBlock("html", text)) end,
  },
  metadata = { get = function() end },
  utils = { resolve_path = function(name) return pandoc.path.join({ folder, name }) end },
}

local KINDS = { fig = "Figure", tbl = "Table" }
local counts, labels = { fig = 0, tbl = 0 }, {}

local function float(identifier, content, caption)
  local kind = identifier:sub(1, 3)
  counts[kind] = counts[kind] + 1
  labels[identifier] = KINDS[kind] .. "\u{a0}" .. counts[kind]
  local function raw(text) return pandoc.Blocks({ pandoc.RawBlock("html", text) }) end
  local words = pandoc.Inlines({ pandoc.Str(labels[identifier] .. ". ") }) .. caption
  local captioned = raw("<figcaption>") .. { pandoc.Plain(words) } .. raw("</figcaption>")
  local parts = kind == "tbl" and captioned .. content or content .. captioned
  return pandoc.Div(raw("<figure>") .. parts .. raw("</figure>"), { id = identifier })
end

local floats = {
  traverse = "topdown",
  Figure = function(figure)
    local image = figure.content[1].content[1]
    local caption = image.caption
    image.caption = {}
    return float(figure.identifier, pandoc.Blocks({ pandoc.Div(pandoc.Plain({ image })) }), caption), false
  end,
  Div = function(div)
    if KINDS[div.identifier:match("^(%a+)%-") or ""] then
      local caption = div.content:remove().content
      return float(div.identifier, div.content, caption), false
    end
  end,
}

local references = {
  Cite = function(cite)
    local id = cite.citations[1].id
    return labels[id] and pandoc.Link({ pandoc.Str(labels[id]) }, "#" .. id) or pandoc.Str("?@" .. id)
  end,
}

local function with_style(doc)
  headers:insert(1, pandoc.RawBlock("html", "<style>\n" .. require("common").read("page.css") .. "</style>"))
  doc.meta["header-includes"], doc.meta.lang, doc.meta["toc-title"] = pandoc.Blocks(headers), "en", "Contents"
  return doc
end

require("sections") -- which defines `Pandoc`
local filters = { { Pandoc = Pandoc }, floats, references, table.unpack((require("pkvpc"))) }
table.insert(filters, { Pandoc = with_style })
return filters
