-- pkvpc's blocks as slides: one for each figure, and as many as a table or a text needs.
-- `pkvpc.rendering.powerpoint` then sizes what is on them.
local common = require("common")
local slides = {}

local MOST_LINES = 12 -- of a table on one slide
local CHARACTERS_ACROSS = 125 -- of a table's line
local MOST_TEXT = 900 -- characters on one slide

slides.text = pandoc.Str
slides.has_brief_title = true

function slides.image(image, alt)
  return pandoc.Image({}, image.src, alt)
end

local function as_it_is(content)
  return content
end

slides.figure, slides.notice, slides.landscape, slides.equations = as_it_is, as_it_is, as_it_is, as_it_is

function slides.note(content)
  return pandoc.Div(content, { class = "notes" })
end

function slides.new_page(heading)
  return { heading }
end

function slides.listing(lines)
  return pandoc.CodeBlock(common.map(lines, function(line) return line.record .. line.code .. line.comment .. "\n" end))
end

local function words(text)
  return pandoc.Str((text:gsub(common.BREAK, "")))
end

function slides.table(spec)
  local function cells(texts, style)
    return pandoc.List(spec.head):map(function(_, column)
      local text = texts[column] or ""
      return text == "" and {} or { pandoc.Plain({ style and style({ words(text) }) or words(text) }) }
    end)
  end
  local function lines(row)
    local most = 1
    for column, text in ipairs(row.cells or {}) do
      most = math.max(most, math.ceil(utf8.len(text) / (CHARACTERS_ACROSS * spec.widths[column])))
    end
    return most
  end
  local total = 0
  for _, row in ipairs(spec.rows) do
    total = total + lines(row)
  end
  local each = total / math.ceil(total / MOST_LINES)
  local pages, used, group = pandoc.List({ pandoc.List({}) }), 0, nil
  for n, row in ipairs(spec.rows) do
    -- A row stays with its subheading, and with the row that it continues.
    local can_start = n > 1 and not spec.rows[n - 1].group and (row.group or row.cells[1] ~= "" or used > MOST_LINES)
    if can_start and used >= each then
      pages:insert(pandoc.List({ group and not row.group and cells({ group .. " (continued)" }, pandoc.Strong) or nil }))
      used = 0
    end
    pages[#pages]:insert(row.group and cells({ row.group }, pandoc.Strong) or cells(row.cells))
    used, group = used + lines(row), row.group or group
  end
  local aligns = pandoc.List(spec.align):map(function(side) return "Align" .. side:gsub("^.", string.upper) end)
  local notes = slides.note(pandoc.List(spec.notes):map(function(note) return pandoc.Para({ words(note) }) end))
  local blocks = pandoc.Blocks({})
  for _, rows in ipairs(pages) do
    blocks:insert(pandoc.utils.from_simple_table(pandoc.SimpleTable({}, aligns, spec.widths, cells(spec.head), rows)))
    blocks:extend(#spec.notes > 0 and { notes } or {})
  end
  return pandoc.Div(blocks)
end

function slides.float(float)
  local kind, caption = common.numbered(float)
  if kind then
    local title = pandoc.utils.stringify(caption):gsub("%.$", "")
    return pandoc.Div({ pandoc.Header(2, { pandoc.Str(title) }) } .. quarto.utils.as_blocks(float.content))
  end
end

local function flatten(blocks)
  return blocks:walk({ Div = function(div) return not div.classes:includes("notes") and div.content or nil end })
end

-- Formulas become text, which every program can show and anyone can edit.
local function as_text(formula)
  local text = pandoc.write(pandoc.Pandoc({ pandoc.Plain({ formula }) }), "plain", { wrap_text = "wrap-none" })
  return not text:find("^%s*%$") and pandoc.Str((text:gsub("%s+$", ""))) or nil
end

function slides.document(doc, cover)
  local blocks, title, filled = pandoc.Blocks({}), nil, 0
  for _, block in ipairs(flatten(doc.blocks):walk({ Math = as_text })) do
    if block.t == "Header" then
      title, filled = block.content, 0
    elseif block.t ~= "Div" and block.t ~= "RawBlock" then
      local size = block.t == "Table" and MOST_TEXT or #pandoc.utils.stringify(block)
      if title and filled > 0 and filled + size > MOST_TEXT then
        blocks:insert(pandoc.Header(2, title .. { pandoc.Str(" (continued)") }))
        filled = 0
      end
      filled = filled + size
    end
    blocks:insert(block)
  end
  doc.blocks = blocks
  if cover then
    local facts = pandoc.List({ cover.subtitle })
    for _, fact in ipairs(cover.facts) do
      if fact[1] == "Date" then
        doc.meta.date = pandoc.Inlines(fact[2])
      elseif ({ Sponsor = true, Compound = true, Study = true, Author = true })[fact[1]] or fact[2] == "DRAFT" then
        facts:insert(fact[2])
      end
    end
    doc.meta.title = pandoc.Inlines({ pandoc.Str(cover.title) })
    doc.meta.subtitle = pandoc.Inlines({ pandoc.Str(table.concat(facts:filter(function(fact) return fact ~= "" end), " · ")) })
  end
  return doc
end

return slides
