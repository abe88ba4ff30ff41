name: sales
version: 2.0.0
description: A weekly report on a CSV file or a workbook of sales.
