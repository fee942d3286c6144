-- pkvpc's blocks as WordprocessingML. `pkvpc.rendering.word_styles` defines the styles named here.
local common = require("common")
local ooxml = require("ooxml")
local map, run, paragraph, field = common.map, ooxml.run, ooxml.paragraph, ooxml.field
local word = {}

local SHORT_TABLE = 20 -- rows, up to which a table is kept on one page

local BOLD, KEEP = "<w:b/>", "<w:keepNext/>"
local NEW_PAGE = "<w:pageBreakBefore/>"
local SPACER = '<w:p><w:pPr><w:spacing w:before="0" w:after="0" w:line="200" w:lineRule="exact"/></w:pPr></w:p>'

local captions = { Figure = {}, Table = {} }

local function raw(...)
  return pandoc.RawBlock("openxml", table.concat({ ... }))
end

local function inline(xml)
  return pandoc.RawInline("openxml", xml)
end

local function styled(style, content)
  return pandoc.Div(content, { ["custom-style"] = style })
end

word.text = pandoc.Str

function word.image(image, alt)
  local inches = (image.attributes.width or ""):match("^([%d.]+)in$")
  image.caption, image.title = { pandoc.Str(alt) }, inches and "pk-inches " .. inches or image.title
  return image
end

function word.figure(content)
  return content
end

function word.note(content)
  return styled("Note", content)
end

function word.notice(content, kind)
  local inlines = pandoc.utils.blocks_to_inlines(content, { pandoc.LineBreak() })
  return styled(kind == "warning" and "Warning" or "Notice", { pandoc.Para(inlines) })
end

function word.new_page(heading)
  heading.content:insert(1, inline(ooxml.PAGE_BREAK))
  return { heading }
end

-- A section's properties stand at its end. `pkvpc.rendering.word_pages` completes them.
function word.landscape(content)
  local function section_end(size)
    local tiny = '<w:spacing w:before="0" w:after="0" w:line="20" w:lineRule="exact"/>'
    return raw("<w:p><w:pPr>", tiny, "<w:sectPr><w:pgSz ", size, "/></w:sectPr></w:pPr></w:p>")
  end
  local upright, turned = 'w:w="12240" w:h="15840"', 'w:w="15840" w:h="12240" w:orient="landscape"'
  return pandoc.Blocks({ section_end(upright) }) .. content .. { section_end(turned) }
end

function word.equations(lines)
  return styled("Equation", lines)
end

function word.listing(lines)
  return raw(map(lines, function(line)
    local comment = run(line.comment, '<w:i/><w:color w:val="555555"/>')
    return paragraph("Listing", run(line.record, BOLD) .. run(line.code) .. comment)
  end), SPACER)
end

function word.table(spec)
  local function cells(texts, keep, format, borders)
    return map(texts, function(text, column)
      local layout = keep
        .. string.format('<w:ind w:left="%d"/><w:jc w:val="%s"/>', 20 * spec.gaps[column], spec.align[column])
      return ooxml.cell(paragraph("TableText", run(text, format), layout), borders)
    end)
  end
  local rows = map(spec.rows, function(line, index)
    if line.group then
      local span = string.format('<w:gridSpan w:val="%d"/>', #spec.head)
      local shade = '<w:shd w:val="clear" w:color="auto" w:fill="' .. common.look.shade .. '"/>'
      return ooxml.row(ooxml.cell(paragraph("TableText", run(line.group, BOLD), KEEP), span .. shade))
    end
    local last = index == #spec.rows
    local keep = last and #spec.notes > 0 or not last and #spec.rows <= SHORT_TABLE
    return ooxml.row(cells(line.cells, keep and KEEP or ""))
  end)
  local rule = "<w:tcBorders>" .. ooxml.border("bottom", 4) .. '</w:tcBorders><w:vAlign w:val="bottom"/>'
  local head = ooxml.row(cells(spec.head, KEEP, BOLD, rule), "<w:tblHeader/>")
  local notes = map(spec.notes, function(note) return paragraph("TableNote", run(note)) end)
  return raw(ooxml.table(spec.widths, head .. rows, { inches = spec.inches }), notes, SPACER)
end

-- A reference that follows its caption's number when Word renumbers.
function word.link(link)
  local id = link.target:match("^#(fig.*)") or link.target:match("^#(tbl.*)")
  if id and link.classes:includes("quarto-xref") then
    local text = pandoc.utils.stringify(link.content)
    if text:match("^%a+\u{a0}%d+$") then
      return inline(field("REF " .. ooxml.bookmark_name(id) .. " \\h \\* MERGEFORMAT", run(text)))
    end
  end
end

-- Quarto would put the figure or table inside a table, and number it with plain text.
function word.float(float)
  local kind, text = common.numbered(float)
  if not kind then
    return nil
  end
  local number = tostring(float.order.order)
  local label = run(kind .. "\u{a0}", BOLD) .. field("SEQ " .. kind .. " \\* ARABIC", run(number, BOLD))
  local start = inline(ooxml.bookmark(float.identifier, label) .. run(". ", BOLD))
  local caption = { pandoc.Para(pandoc.Inlines({ start }) .. text) }
  table.insert(captions[kind], {
    style = "TableofFigures",
    id = float.identifier,
    text = kind .. "\u{a0}" .. number .. ". " .. pandoc.utils.stringify(text),
  })
  local content = quarto.utils.as_blocks(float.content)
  if kind == "Table" then
    return pandoc.Div(pandoc.Blocks({ styled("Table Caption", caption) }) .. content)
  end
  content = content:walk({ Plain = function(plain) return pandoc.Para(plain.content) end })
  return pandoc.Div({ styled("Figure", content), styled("Image Caption", caption) })
end

-- A field that Word can update, and that already holds its entries.
local function list(title, instruction, entries, layout)
  if #entries == 0 then
    return ""
  end
  return paragraph("ContentsHeading", run(title), layout) .. map(entries, function(entry, index)
    local name = ooxml.bookmark_name(entry.id)
    local page = field("PAGEREF " .. name .. " \\h", run(" "))
    local link = string.format('<w:hyperlink w:anchor="%s">', name)
      .. run(entry.text) .. "<w:r><w:tab/></w:r>" .. page .. "</w:hyperlink>"
    local start = index == 1 and ooxml.field_start(instruction) or ""
    return paragraph(entry.style, start .. link .. (index == #entries and ooxml.FIELD_END or ""))
  end)
end

local function title_page(cover)
  local function cell(text, format)
    return ooxml.cell(paragraph("CoverText", run(text, format)))
  end
  local facts = map(cover.facts, function(fact) return ooxml.row(cell(fact[1], BOLD) .. cell(fact[2])) end)
  local page = paragraph("CoverTitle", run(cover.title)) .. paragraph("CoverSubtitle", run(cover.subtitle))
  page = page .. (common.look.draft and paragraph("CoverSubtitle", run("DRAFT", BOLD)) or "")
  page = page .. (facts ~= "" and ooxml.table({ 0.3, 0.7 }, facts) or "") .. SPACER:rep(4)
  if #cover.signatures > 0 then
    local head = ooxml.row(cell("") .. cell("Name", BOLD) .. cell("Signature", BOLD) .. cell("Date", BOLD))
    page = page .. ooxml.table({ 0.22, 0.28, 0.32, 0.18 }, head .. map(cover.signatures, function(role)
      return ooxml.row(cell(role, BOLD) .. cell(""):rep(3), '<w:trHeight w:val="640"/>')
    end), { grid = true }) .. SPACER
  end
  return page
end

function word.document(doc, cover)
  if not cover then
    return doc
  end
  local headings = {}
  for _, block in ipairs(doc.blocks) do
    if block.t == "Header" and block.level <= 3 and not block.classes:includes("unlisted") then
      local id = "heading-" .. #headings
      local text = pandoc.utils.stringify(block.content)
      table.insert(headings, { style = "TOC" .. block.level, id = id, text = text })
      block.content:insert(1, inline(ooxml.bookmark(id, "")))
      if #headings == 1 then
        word.new_page(block)
      end
    end
  end
  doc.blocks:insert(1, raw(
    title_page(cover),
    list("Contents", 'TOC \\o "1-3" \\h \\z', headings, NEW_PAGE),
    list("List of tables", 'TOC \\h \\z \\c "Table"', captions.Table),
    list("List of figures", 'TOC \\h \\z \\c "Figure"', captions.Figure)
  ))
  local logo = common.look.logo
  if logo then
    local image = word.image(pandoc.Image({}, logo.path, "", { width = logo.width }), "Logo")
    doc.blocks:insert(1, styled("Figure", { pandoc.Para({ image }) }))
  end
  doc.meta.title, doc.meta.subtitle, doc.meta.author, doc.meta.date = nil, nil, nil, nil
  doc.meta.subject = pandoc.Inlines({ pandoc.Str(cover.header) })
  return doc
end

return word
